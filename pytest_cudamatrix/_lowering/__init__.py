"""Making PTX fit an older GPU: its target is replaced, and what that GPU lacks is rewritten."""
