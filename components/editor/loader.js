// Streamlit takes a component's code as one text. This loads the real modules, which the app serves as files.
export default function (component) {
  import(new URL("workbench/static/mount.js", document.baseURI).href).then(({ mount }) => mount(component));
}
