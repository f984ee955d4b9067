// Bundles are shipped in the package, so that a deployment needs neither Docker nor a bundler.
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

/** The bundled CommonJS packages call `require` for Node's own modules, and an ES module has none. */
const REQUIRE =
  "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);";

const sources = fs.readdirSync('functions').filter((file) => file.endsWith('.ts'));

await build({
  entryPoints: sources.map((file) => ({ in: `functions/${file}`, out: `${path.basename(file, '.ts')}/index` })),
  outdir: 'dist/bundles',
  outExtension: { '.js': '.mjs' },
  bundle: true,
  platform: 'node',
  target: 'node24',
  format: 'esm',
  minify: true,
  // Logs name an error by its class, and a stack by its functions.
  keepNames: true,
  banner: { js: REQUIRE },
  // pg loads it only on request.
  external: ['pg-native'],
  logLevel: 'warning',
});

// npm sets this when it installs the package, but tsc does not in a checkout.
fs.chmodSync('dist/lib/cli/main.js', 0o755);
