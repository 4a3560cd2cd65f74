from wfcast.cli import run

run()
