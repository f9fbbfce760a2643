from glob import glob

from setuptools import find_packages, setup

setup(
    name="rip_bringup",
    version="0.1.0",
    packages=find_packages(exclude=["test"]),
    package_data={"": ["*.*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/rip_bringup"]),
        ("share/rip_bringup", ["package.xml"]),
        ("share/rip_bringup/launch", glob("launch/*.launch.py")),
        ("share/rip_bringup/config", glob("config/*")),
    ],
    extras_require={"test": ["pytest"]},
    entry_points={
        "console_scripts": [
            "composed = rip_bringup.composed:main",
            "monitor = rip_telemetry.node:main",
            "tick_logger = rip_bringup.tick_logger:main",
            "view = rip_telemetry.view.listener:main",
            "rip = rip_cli.main:main",
        ]
    },
)
