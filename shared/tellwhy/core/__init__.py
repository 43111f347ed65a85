"""Infrastructure that every domain uses: settings, errors, storage and the database."""
