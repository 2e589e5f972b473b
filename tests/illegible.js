// Measure each line of text that the page shows, in HTML and in SVG.
async () => {
  const printing = matchMedia("print").matches, faults = new Set(), lines = [];
  for (const event of printing ? ["resize", "beforeprint"] : ["resize"]) dispatchEvent(new Event(event));
  scrollTo(0, 0);
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true }), known = {};
  const luminance = (colour) => {
    if (colour in known) return known[colour];
    pixel.fillStyle = colour;
    pixel.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return (known[colour] = 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05);
  };
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) {
    const node = walker.currentNode, text = node.data.trim().slice(0, 40), element = node.parentElement;
    if (!text || !element.checkVisibility()) continue;
    range.selectNode(node);
    const style = getComputedStyle(element), matrix = element.getScreenCTM?.();
    const size = parseFloat(style.fontSize) * (matrix ? Math.hypot(matrix.a, matrix.b) : 1);
    if (size < 10) faults.add(`"${text}" is ${size.toFixed(1)} px`);
    let paper, left = 0, right = innerWidth, top = -Infinity, bottom = Infinity, scroller;
    for (let outer = element; outer; outer = outer.parentElement) {
      const own = getComputedStyle(outer), box = outer.getBoundingClientRect();
      if (own.backgroundColor !== "rgba(0, 0, 0, 0)") paper ??= own.backgroundColor;
      if (own.overflowX === "visible" || scroller) continue;
      // What scrolls on a screen can be reached. On paper it is cut.
      if (own.overflowX === "auto" && !printing) [scroller, left, right] = [outer, box.left, box.left + outer.scrollWidth];
      else [left, right, top, bottom] = [Math.max(left, box.left), Math.min(right, box.right), box.top, box.bottom];
    }
    const contrast = luminance(matrix ? style.fill : style.color) / luminance(paper ?? "white");
    if (Math.max(contrast, 1 / contrast) < 4.5) faults.add(`"${text}" is faint`);
    for (const box of range.getClientRects()) {
      if (box.width < 1) continue;
      if (box.left < left - 1 || box.right > right + 1 || box.top < top - 2 || box.bottom > bottom + 2) faults.add(`"${text}" is cut off`);
      // A line's box is taller than its letters.
      lines.push({ node, scroller, text, left: box.left + 1, right: box.right - 1, top: box.top + size / 6, bottom: box.bottom - size / 6 });
    }
  }
  lines.sort((a, b) => a.top - b.top);
  lines.forEach((a, i) => {
    for (let j = i + 1, b; (b = lines[j]) && b.top < a.bottom; j++) {
      if (a.node !== b.node && a.scroller === b.scroller && Math.max(a.left, b.left) < Math.min(a.right, b.right)) faults.add(`"${a.text}" overlaps "${b.text}"`);
    }
  });
  if (document.documentElement.scrollWidth > innerWidth) faults.add("the page scrolls sideways");
  return [...faults];
}
