"""Draws the README's bar chart."""

from collections.abc import Container

WIDTH, TOP, ROW_HEIGHT = 640, 44, 31
BAR_LEFT, LONGEST_BAR = 200, 380


def draw(title: str, ratios: dict[str, float], highlighted: Container[str]) -> str:
    height = TOP + ROW_HEIGHT * len(ratios) + 8
    size = f'width="{WIDTH}" height="{height}"'
    style = 'font-family="sans-serif" font-size="14" fill="#1f2328"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>',
        f'  <rect {size} rx="6" fill="#fff"/>',
        f'  <text x="16" y="26" font-weight="bold">{title}</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        top, length = TOP + row * ROW_HEIGHT, round(LONGEST_BAR * ratio / max(ratios.values()))
        colour = "#1f6feb" if name in highlighted else "#8c959f"
        lines += [
            f'  <text x="{BAR_LEFT - 10}" y="{top + 16}" text-anchor="end">{name}</text>',
            f'  <rect x="{BAR_LEFT}" y="{top}" width="{length}" height="22" fill="{colour}"/>',
            f'  <text x="{BAR_LEFT + length + 8}" y="{top + 16}">{ratio:.1f}x</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
