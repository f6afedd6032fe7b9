from allred.cli import main

main()
