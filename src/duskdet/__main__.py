from duskdet.cli import main

main()
