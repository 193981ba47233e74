// Write the site's scripts, styles and fonts to a folder: node bundle.js FOLDER
// The modules are joined because browsers refuse to load modules in a page opened from the disk.
import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { argv } from "node:process";
import { build } from "esbuild";
import project from "../../package.json" with { type: "json" };

const folder = argv[2];
await build({
  entryPoints: [
    "js/site.js",
    "js/search.js",
    "js/slides.js",
    "styles/site.css",
    "styles/slides.css",
  ],
  entryNames: "[name]",
  assetNames: "fonts/[name]",
  // KaTeX offers each font in three formats, and all browsers take the first.
  loader: { ".woff2": "file", ".woff": "empty", ".ttf": "empty" },
  bundle: true,
  charset: "utf8",
  outdir: folder,
});

mkdirSync(`${folder}/licences`, { recursive: true });
for (const name of Object.keys(project.devDependencies).filter((n) =>
  /font|katex|reveal|minisearch/.test(n),
)) {
  const file = readdirSync(`node_modules/${name}`).find((each) => each.startsWith("LICENSE"));
  copyFileSync(`node_modules/${name}/${file}`, `${folder}/licences/${name.split("/").pop()}.txt`);
}
