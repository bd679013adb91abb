// Preloaded into Node servers that would otherwise listen on every interface.
const net = require("node:net");

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) {
  this.keepAliveTimeout = 600_000; // or a stalled client may send just as an idle connection ends
  const callbacks = rest.filter((argument) => typeof argument === "function");
  // With a host, Node binds only after a lookup, and some servers read their address at once.
  const handle = net._createServerHandle("127.0.0.1", Number(port), 4);
  if (typeof handle === "number") throw new Error(`could not listen on port ${port}`);
  return listen.call(this, handle, ...callbacks);
};
