# Draws an SVG bar chart from the output of `loadtest compare --json`. Each bar is a ratio of Muster's speed
# to its baseline's, with a mark at the target.
#
#   jq -rf loadtest/plot.jq results.json > docs/performance.svg

# Converts a ratio to an x coordinate. Ratios are capped at 1.6, so that every bar fits in the picture.
def x: 290 + ([., 1.6] | min) * 300 | round;

def row($y):
  "<text x='280' y='\($y + 14)' text-anchor='end'>\(.what | @html)</text>",
  "<rect x='\(0 | x)' y='\($y)' width='\((.result | x) - (0 | x))' height='18' fill='\(if .met then "#2f6fb3" else "#b45f06" end)'/>",
  "<path d='M\(.target.at_least | x) \($y - 3)v24' stroke='#111' stroke-width='2'/>",
  "<text x='\((0 | x) + 6)' y='\($y + 14)' fill='#fff'>\(.result * 100 | round / 100)\(if .met then "" else ", missed" end)</text>";

map(select(.unit == "per CPU-second" and (.target | objects)))
| (length * 28 + 40) as $bottom
| "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='\($bottom + 28)' font-family='sans-serif' font-size='13'>",
  "<rect width='100%' height='100%' fill='#fff'/>",
  "<text x='\(0 | x)' y='22'>Work per CPU-second, as a ratio to the baseline. A black mark is the target.</text>",
  (0, 0.5, 1, 1.5
    | "<path d='M\(x) 34V\($bottom)' stroke='#ccc'/>",
      "<text x='\(x)' y='\($bottom + 16)' text-anchor='middle'>\(.)×</text>"),
  (to_entries[] | (.key * 28 + 40) as $y | .value | row($y)),
  "</svg>"
