from tellwhy_api.cli.main import main

if __name__ == "__main__":  # chart-rendering subprocesses import this module too
    main()
