// Spans count Unicode code points, and JavaScript counts UTF-16 units. This is the only place that knows both.

export class Text {
  constructor(text) {
    this.text = text;
    this.units = [0];
    for (const character of text) this.units.push(this.units.at(-1) + character.length);
    this.length = this.units.length - 1;
    this.words = new Intl.Segmenter(undefined, { granularity: "word" }).segment(text);
    this.letters = new Intl.Segmenter(undefined, { granularity: "grapheme" }).segment(text);
  }

  slice([start, end]) {
    return this.text.slice(this.units[start], this.units[end]);
  }

  /** The code point at a UTF-16 index. */
  point(unit) {
    let [low, high] = [0, this.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.units[middle] < unit) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #around(segments, point) {
    const { index, segment } = segments.containing(this.units[point]);
    return [this.point(index), this.point(index + segment.length)];
  }

  /** Widen to whole words, or if `exact` to whole letters, less white space at the ends. Null if nothing is left. */
  snap([start, end], exact) {
    const blank = (point) => !this.slice([point, point + 1]).trim();
    while (start < end && blank(start)) start++;
    while (start < end && blank(end - 1)) end--;
    const segments = exact ? this.letters : this.words;
    return start < end ? [this.#around(segments, start)[0], this.#around(segments, end - 1)[1]] : null;
  }

  /** The next word or mark from a position, forward (1) or back (-1). Null at the text's end. */
  next(point, direction) {
    while (direction > 0 ? point < this.length : point > 0) {
      const word = this.#around(this.words, direction > 0 ? point : point - 1);
      if (this.slice(word).trim()) return word;
      point = word[+(direction > 0)];
    }
    return null;
  }

  /** A span with its start (0) or its end (1) moved by a word. The same span if there is no room. */
  nudge(span, side, direction) {
    const outward = (direction > 0) === (side === 1);
    const word = this.next(span[side], direction);
    const edge = word && (outward ? word[side] : this.next(word[1 - side], direction)?.[side]);
    const moved = side ? [span[0], edge] : [edge, span[1]];
    return edge != null && moved[0] < moved[1] ? moved : span;
  }
}
