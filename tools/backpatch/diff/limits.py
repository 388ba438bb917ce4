"""How large a patch may be. Each limit is far above real use, and is checked before the work."""

MIB = 1 << 20
PATCH_BYTES = 64 * MIB  # before and after decompression
PATCH_LINES = 2_000_000
BINARY_BYTES = 256 * MIB  # what all of one patch's binary data may expand to
