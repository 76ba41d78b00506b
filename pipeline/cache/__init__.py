"""What is kept on disk from one process to the next."""

from .disk import fetch, keep, key_of, store
from .models import mapped_source
