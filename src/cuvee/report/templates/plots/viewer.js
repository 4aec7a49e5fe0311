// All maps of a report share one scene, since browsers limit the number of WebGL contexts.
(() => {
  const [viewer, scene, hemisphereSelect, timeControl, timeSlider, closeButton, viewerData] = [
    "viewer", "scene", "hemispheres", "time-control", "time", "close", "viewer-data",
  ].map((id) => document.getElementById(id));
  let cortexPromise, cortex, activeMap, redrawTimer;

  async function decodeArray(base64, ArrayType) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new ArrayType(await new Response(stream).arrayBuffer());
  }

  function getChunk(array, index, chunkCount) {
    return array.subarray((index * array.length) / chunkCount, ((index + 1) * array.length) / chunkCount);
  }

  async function loadCortex() {
    if (!document.createElement("canvas").getContext("webgl")) throw new Error("it has no WebGL");
    const data = JSON.parse(viewerData.textContent);
    const script = document.createElement("script");
    script.textContent = new TextDecoder().decode(await decodeArray(data.plotly, Uint8Array));
    document.head.append(script);
    const points = await decodeArray(data.points, Int16Array);
    const triangles = await decodeArray(data.triangles, Uint16Array);
    const greyLevels = await decodeArray(data.greyLevels, Uint8Array);
    const regionIndices = await decodeArray(data.regionIndices, Uint8Array);
    const hemisphereSize = greyLevels.length / 2;
    const meshes = [0, 1].map((hemisphere) => {
      // `points` and `triangles` have the shape (3 columns, 2 hemispheres, n).
      const getColumns = (array) => [0, 1, 2].map((column) => Array.from(getChunk(array, 2 * column + hemisphere, 6)));
      const [x, y, z] = getColumns(points);
      const [i, j, k] = getColumns(triangles).map((column) => column.map((vertex) => vertex - hemisphere * hemisphereSize));
      const text = Array.from(getChunk(regionIndices, hemisphere, 2), (index) => `${"LR"[hemisphere]} ${data.regionNames[index]}`);
      const lighting = { ambient: 0.65, diffuse: 0.4, specular: 0, fresnel: 0 };
      return { type: "mesh3d", x, y, z, i, j, k, text, hoverinfo: "text", lighting, lightposition: { x: 0, y: 0, z: 1e5 } };
    });
    const colormap = data.colormap.map((rgb) => `rgb(${rgb})`);
    const backgroundColors = Array.from(greyLevels, (grey) => `rgb(${grey},${grey},${grey})`);
    return { meshes, hemisphereSize, colormap, backgroundColors };
  }

  // Return a camera that faces `vertex`, and hide the other hemisphere if the vertex is medial.
  function aimCamera(vertex) {
    const { meshes, hemisphereSize } = cortex;
    const hemisphere = Math.floor(vertex / hemisphereSize);
    const offset = ["x", "y", "z"].map((axis) => {
      const coordinates = meshes[hemisphere][axis];
      return coordinates[vertex % hemisphereSize] - coordinates.reduce((a, b) => a + b) / hemisphereSize;
    });
    const isMedial = offset[0] * (hemisphere ? 1 : -1) < 0;
    hemisphereSelect.value = isMedial ? String(hemisphere) : "01";
    offset[0] *= 3;
    const [x, y, z] = offset.map((value) => (1.7 * value) / Math.hypot(...offset));
    return { eye: { x, y, z }, up: { x: 0, y: 0, z: 1 } };
  }

  function drawFrame(camera) {
    const { meshes, hemisphereSize, colormap, backgroundColors } = cortex;
    const { times, levels, vertices, cursor } = activeMap;
    const frame = Number(timeSlider.value);
    const colors = backgroundColors.slice();
    getChunk(levels, frame, times.length).forEach((level, index) => {
      if (level) colors[vertices[index]] = colormap[level + (colormap.length - 1) / 2];
    });
    timeControl.querySelector("output").value = `${times[frame]} ms`;
    if (cursor) {
      const { from, to } = cursor.closest(".chart").dataset;
      for (const attribute of ["x1", "x2"]) cursor.setAttribute(attribute, `${(100 * (times[frame] - from)) / (to - from)}%`);
    }
    const traces = Array.from(hemisphereSelect.value, Number).map((hemisphere) => ({
      ...meshes[hemisphere], vertexcolor: colors.slice(hemisphere * hemisphereSize, (hemisphere + 1) * hemisphereSize),
    }));
    const [xaxis, yaxis, zaxis] = [0, 1, 2].map(() => ({ visible: false, showspikes: false }));
    const layout = {
      width: scene.clientWidth, height: scene.clientHeight, margin: { l: 0, r: 0, t: 0, b: 0 },
      scene: { xaxis, yaxis, zaxis, aspectmode: "data", dragmode: "turntable", camera: camera ?? scene.layout.scene.camera },
    };
    return Plotly.react(scene, traces, layout, { displayModeBar: false });
  }

  function scheduleRedraw() {
    redrawTimer ??= setTimeout(() => {
      redrawTimer = undefined;
      // plotly.js saves the camera only on a mouseup event on its canvas, which a touch does not send.
      scene.querySelector("canvas")?.dispatchEvent(new MouseEvent("mouseup"));
      if (activeMap) drawFrame();
    });
  }

  function setViewerVisible(isVisible) {
    viewer.hidden = !isVisible;
    activeMap.staticViews.hidden = activeMap.launcher.hidden = isVisible;
    activeMap.cursor?.toggleAttribute("hidden", !isVisible);
  }

  function closeViewer() {
    if (activeMap) setViewerVisible(false);
    activeMap = undefined;
  }

  async function openViewer(launcher) {
    cortex = await (cortexPromise ??= loadCortex());
    const data = JSON.parse(launcher.querySelector("script").textContent);
    const vertices = await decodeArray(data.vertices, Uint16Array);
    const levels = await decodeArray(data.levels, Int8Array);
    const staticViews = launcher.parentNode.querySelector(".views");
    const cursor = launcher.closest("section").querySelector(".cursor");
    closeViewer();
    activeMap = { times: data.times, vertices, levels, launcher, staticViews, cursor };
    staticViews.before(viewer);
    setViewerVisible(true);
    timeControl.hidden = data.times.length < 2;
    timeSlider.max = data.times.length - 1;
    timeSlider.value = data.peakFrame;
    await drawFrame(aimCamera(data.peakVertex));
    (timeControl.hidden ? hemisphereSelect : timeSlider).focus();
  }

  timeSlider.oninput = hemisphereSelect.onchange = scheduleRedraw;
  addEventListener("resize", scheduleRedraw);  // the resize handler of plotly.js would undo a rotation by touch
  closeButton.onclick = closeViewer;
  for (const launcher of document.querySelectorAll(".viewer-launcher")) {
    launcher.hidden = false;
    launcher.querySelector("button").onclick = () => openViewer(launcher).catch((error) => {
      closeViewer();
      launcher.classList.add("warning");
      launcher.textContent = `This browser cannot open the 3D viewer: ${error.message}. The figure shows the same map.`;
    });
  }
})();
