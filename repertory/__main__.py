from repertory.cli.app import main

main()
