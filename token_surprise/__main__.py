from token_surprise.cli import main

main()
