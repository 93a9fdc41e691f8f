from polars_outliers.command.app import start

start()
