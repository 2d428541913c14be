// vitest loads this through Vite, which must not make a second copy of what the preload has loaded.
export default globalThis[Symbol.for("setpoint.vitest")];
