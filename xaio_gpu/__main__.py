"""The entry point of `python -m xaio_gpu`, which runs the `xaio-gpu` command."""

from .cli import main

raise SystemExit(main())
