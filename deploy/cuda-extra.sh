#!/bin/sh
# Print the extra that suits this machine's driver and cards: cuda12, cuda13 or nothing.
set -eu

# Drivers from 610 say "CUDA UMD Version".
major=$(nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version *: *([0-9]+).*/\2/p' | head -n 1)
[ "${major:-0}" -ge 12 ] || exit 0

# CUDA 13 compiles for no card below compute capability 7.5.
old_cards=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -E '^([1-6]\.|7\.[0-4])' || true)
if [ "$major" -eq 12 ] || [ -n "$old_cards" ]; then
    echo cuda12
else
    echo cuda13
fi
