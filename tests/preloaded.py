"""What the parent of all `Forks` loads, once. Nothing here may start a thread or open a connection."""

import gc
import pkgutil
from importlib import import_module

gc.disable()
for name in ("api.server", "workers.celery_driver", "celery.apps.worker", "kombu.transport.redis", "tests.forking"):
    import_module(name)
# The commands import most of what they need only when they run.
for module in pkgutil.iter_modules(import_module("leadline.cli").__path__, "leadline.cli."):
    import_module(module.name)
import_module("ruler.sources.prose").prose(None)
gc.freeze()
gc.enable()
