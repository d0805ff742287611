"""`python -m xaio_gpu` is the `xaio-gpu` command."""

from .cli import main

raise SystemExit(main())
