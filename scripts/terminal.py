"""Runs a program in a private tmux server, and renders its screen as an image."""

import subprocess
import time
import unicodedata
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

FONT_DIRECTORY = Path("/usr/share/fonts")
CELL_SIZE = (9, 19)
BACKGROUND, FOREGROUND = "#16181d", "#d5d9e0"
PALETTE = {
    "black": "#16181d",
    "red": "#f07178",
    "green": "#8fd18a",
    "brown": "#e8c070",
    "blue": "#7aa2f7",
    "magenta": "#c792ea",
    "cyan": "#6cc5d9",
    "white": FOREGROUND,
    "cd0000": "#f07178",
    "00cd00": "#8fd18a",
    "cdcd00": "#e8c070",
    "cd00cd": "#c792ea",
    "00cdcd": "#6cc5d9",
}


class Terminal:
    def __init__(self, directory: Path, command: str, size: tuple[int, int]) -> None:
        self.socket, self.size = directory / "tmux.socket", size
        self.environment = {
            "HOME": str(directory),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "COLORTERM": "truecolor",
        }
        self.run_tmux("new-session", "-d", "-c", str(directory), "-x", str(size[0]), "-y", str(size[1]), command)

    def run_tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self.socket), *arguments]
        return subprocess.run(command, env=self.environment, check=True, capture_output=True, text=True).stdout

    def send_keys(self, *keys: str) -> None:
        for key in keys:
            self.run_tmux("send-keys", key)
            time.sleep(0.25)

    def resize(self, size: tuple[int, int]) -> None:
        self.size = size
        self.run_tmux("resize-window", "-x", str(size[0]), "-y", str(size[1]))
        time.sleep(0.4)

    def capture_text(self) -> str:
        return self.run_tmux("capture-pane", "-p")

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + 60
        while text not in self.capture_text():
            if time.monotonic() > deadline:
                raise TimeoutError(f"never saw {text!r}:\n{self.capture_text()}")
            time.sleep(0.05)

    def close(self) -> None:
        self.run_tmux("kill-server")

    def render_image(self) -> Image.Image:
        screen = pyte.Screen(*self.size)
        # pyte has no dim attribute, and the program uses no italics: italic is used to represent dim.
        captured = self.run_tmux("capture-pane", "-p", "-e", "-N").rstrip("\n").replace("\n", "\r\n")
        for dim, italic in (
            ("[2m", "[3m"),
            ("[0;2m", "[0;3m"),
            ("[1;2m", "[1;3m"),
            ("[2;7m", "[3;7m"),
            ("[0;1;2m", "[0;1;3m"),
        ):
            captured = captured.replace(dim, italic)
        pyte.Stream(screen).feed(captured)
        image = Image.new("RGB", (self.size[0] * CELL_SIZE[0], self.size[1] * CELL_SIZE[1]), BACKGROUND)
        draw = ImageDraw.Draw(image)
        fonts = [
            ImageFont.truetype(FONT_DIRECTORY / f"truetype/dejavu/DejaVuSansMono{weight}.ttf", 15)
            for weight in ("", "-Bold")
        ]
        for is_text in (False, True):
            for row in range(self.size[1]):
                for column in range(self.size[0]):
                    cell = screen.buffer[row][column]
                    foreground, background = resolve_color(cell.fg, FOREGROUND), resolve_color(cell.bg, BACKGROUND)
                    foreground, background = (background, foreground) if cell.reverse else (foreground, background)
                    x, y = column * CELL_SIZE[0], row * CELL_SIZE[1]
                    if not is_text:
                        draw.rectangle((x, y, x + CELL_SIZE[0], y + CELL_SIZE[1]), background)
                    elif cell.data.strip():
                        is_wide = unicodedata.east_asian_width(cell.data[0]) in "WF"
                        font = (
                            ImageFont.truetype(FONT_DIRECTORY / "opentype/noto/NotoSansCJK-Regular.ttc", 15)
                            if is_wide
                            else fonts[cell.bold]
                        )
                        draw.text(
                            (x, y + 15),
                            cell.data,
                            blend_colors(foreground, background) if cell.italics else foreground,
                            font,
                            anchor="ls",
                        )
        return image


def resolve_color(name: str, default: str) -> str:
    return default if name == "default" else PALETTE.get(name.removeprefix("bright"), f"#{name}")


def blend_colors(foreground: str, background: str) -> str:
    return "#" + "".join(
        f"{(int(foreground[offset : offset + 2], 16) * 3 + int(background[offset : offset + 2], 16) * 2) // 5:02x}"
        for offset in (1, 3, 5)
    )
