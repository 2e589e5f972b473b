from credo.cli.app import main

main()
