"""What the rig file's sections `imu` and `motor` share: the choice of a driver, and its options."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from rip_common.settings import Settings

MAX_OPTIONS, MAX_OPTION_LENGTH = 100, 1000

Scalar = bool | int | float | str


def _file_or_module(name: str) -> str:
    is_file = name.endswith(".py") and name.isprintable()
    if not (is_file or all(part.isidentifier() for part in name.split("."))):
        raise ValueError("it must be a file, as in ./encoder.py, or a module, as in mine.encoder")
    return name


def _flat(options: Any) -> Any:
    """Nothing nested: a few YAML aliases can stand for billions of values."""
    if not isinstance(options, dict) or len(options) > MAX_OPTIONS:
        raise ValueError(f"it must hold up to {MAX_OPTIONS} 'key: value' lines")
    filled = {str(key): value for key, value in options.items() if value is not None}
    for key, value in filled.items():
        items = value if isinstance(value, list) else [value]
        if len(items) > MAX_OPTION_LENGTH or not all(isinstance(each, Scalar) for each in items):
            raise ValueError(
                f"{key!r:.80} must be a number, text, true or false, or a short list of those"
            )
    return filled


DriverName = Annotated[str, Field(max_length=500), AfterValidator(_file_or_module)]
Baud = Annotated[int, Field(gt=0, le=100_000_000)]


class DeviceSettings(Settings):
    """A device's section. Its driver is only a name here: `rip_drivers.registry` imports it."""

    baud_rates: ClassVar[tuple[int, ...]]  # of the default driver's device, in its own order
    built_in_drivers: ClassVar[tuple[str, ...]]
    driver: DriverName
    options: Annotated[dict[str, Scalar | list[Scalar]], BeforeValidator(_flat)] = Field(
        default={}, description="settings that your own driver declares"
    )

    @property
    def has_default_driver(self) -> bool:
        return bool(self.driver == type(self).model_fields["driver"].default)

    @property
    def has_users_driver(self) -> bool:
        return self.driver not in self.built_in_drivers

    @property
    def driver_is_a_file(self) -> bool:
        return self.driver.endswith(".py")

    @field_validator("baud", check_fields=False)
    @classmethod
    def _is_a_rate_of_the_device(cls, baud: int | None, info: ValidationInfo) -> int | None:
        is_default = info.data.get("driver") == cls.model_fields["driver"].default
        if is_default and baud not in (None, *cls.baud_rates):
            raise ValueError(f"it must be one of {', '.join(map(str, cls.baud_rates))}")
        return baud
