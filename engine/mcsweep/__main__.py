from mcsweep.cli import main

raise SystemExit(main())
