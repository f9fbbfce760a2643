"""Files that ship with rip."""

from pathlib import Path

SHIPPED_POLICY = Path(__file__).with_name("balance.onnx").resolve()
UDEV_RULES = Path(__file__).with_name("99-rip.rules").resolve()
