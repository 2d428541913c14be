const { isSelected } = require("./events.cjs");

// jest 30 looks for paths in the answer, and jest 29 for objects. Each passes over the other's.
module.exports = async (paths) => ({ filtered: paths.filter(isSelected).flatMap((test) => [test, { test }]) });
