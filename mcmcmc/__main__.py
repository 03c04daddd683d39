from mcmcmc.cli import main

main()
