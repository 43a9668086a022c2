export function bus() {}
