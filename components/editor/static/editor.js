// What the editors of the two graphs share. Each names its `layer`.

export class Editor {
  constructor(graph) {
    this.graph = graph;
    this.bench = graph.bench;
  }

  get links() {
    return this.bench.labels[this.layer] ?? [];
  }
}
