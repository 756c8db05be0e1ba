from medroute.main import main

main()
