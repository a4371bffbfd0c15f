"""Renders a grid of bar charts of seconds as SVG. Each has its own scale, and its first bar is highlighted."""

from html import escape

WIDTH, HEIGHT, MARGIN = 290, 145, 14
LABEL_WIDTH, MAX_BAR_WIDTH, ROW_HEIGHT = 80, 140, 21


def render_svg(panels: dict[str, dict[str, float]], column_count: int) -> str:
    width, height = column_count * WIDTH + MARGIN, -(-len(panels) // column_count) * HEIGHT + MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for index, (title, bars) in enumerate(panels.items()):
        left, top = MARGIN + index % column_count * WIDTH, 2 * MARGIN + index // column_count * HEIGHT
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(title)}</text>')
        for row, (name, seconds) in enumerate(bars.items(), 1):
            length, y = max(1, round(MAX_BAR_WIDTH * seconds / max(bars.values()))), top + row * ROW_HEIGHT
            color = "#0b6bcb" if row == 1 else "#b4bac2"
            parts += [
                f'<text x="{left}" y="{y}">{escape(name)}</text>',
                f'<rect x="{left + LABEL_WIDTH}" y="{y - 11}" width="{length}" height="14" fill="{color}"/>',
                f'<text x="{left + LABEL_WIDTH + length + 5}" y="{y}">{seconds:.{2 if seconds < 1 else 1}f} s</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])
