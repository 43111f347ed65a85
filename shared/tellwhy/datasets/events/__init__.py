"""Live events: the inbox, and the events that are pending."""
