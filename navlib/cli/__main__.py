from navlib.cli import main

main()
