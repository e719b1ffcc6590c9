"""Regenerates screenshots/ from the real program: python3 scripts/screenshots.py target/release/countersign

Needs tmux, the DejaVu fonts, and the packages in scripts/requirements.txt.
"""

import shlex
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from terminal import Terminal

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "screenshots"


def record_frames(terminal: Terminal, final_caption: str, frames: list[Image.Image]) -> None:
    """Appends one frame to `frames` for each demo caption, up to the one that contains `final_caption`."""
    last_caption = ""
    while final_caption not in last_caption:
        time.sleep(0.3)
        caption = next((line for line in terminal.capture_text().splitlines() if line.startswith(" ▸ ")), last_caption)
        if caption != last_caption:
            last_caption = caption
            time.sleep(0.3)
            frames.append(terminal.render_image())


def capture_demo(terminal: Terminal) -> None:
    frames: list[Image.Image] = []
    record_frames(terminal, "Your turn", frames)
    frames[-1].save(OUTPUT_DIRECTORY / "cockpit.png")
    terminal.resize((40, 15))
    terminal.render_image().save(OUTPUT_DIRECTORY / "narrow.png")
    terminal.resize((120, 32))
    terminal.send_keys("g", "s")
    terminal.wait_for(": pass")
    terminal.send_keys("Down", "Space", "Space", "Down", "Both steps work.", "Enter", "demo")
    frames.append(terminal.render_image())
    frames[-1].save(OUTPUT_DIRECTORY / "stamp.png")
    terminal.send_keys("Enter")
    record_frames(terminal, "A clean exit", frames)
    frames[0].save(
        OUTPUT_DIRECTORY / "demo.gif", save_all=True, append_images=frames[1:], duration=3000, loop=0, optimize=True
    )
    for name, keys in (
        ("board", ("T", "catppuccin", "Enter", "2")),
        ("review", ("3",)),
        ("feature", ("/", "F2", "Enter", "Enter")),
    ):
        terminal.send_keys(*keys)
        terminal.render_image().save(OUTPUT_DIRECTORY / f"{name}.png")


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        demo = Terminal(Path(home), f"{shlex.quote(str(Path(sys.argv[1]).resolve()))} demo", (120, 32))
        try:
            capture_demo(demo)
        finally:
            demo.close()
