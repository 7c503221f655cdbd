// mocha takes one reporter only, so this listens to its runner beside the user's.
'use strict'
const { prototype } = require('events')

module.exports = (report) => {
  const { emit } = prototype
  const { error: print } = console
  const restore = () => {
    prototype.emit = emit
    console.error = print
  }
  const record = (status) => (test, error) => {
    // A hook that fails has no file in parallel mode, and one that the root holds has none at all.
    report.write(test.file || (test.parent && test.parent.file), test.titlePath(), status, error)
  }
  prototype.emit = function (type) {
    if (type === 'start' && /Runner$/.test(this.constructor.name)) {
      restore()
      report.start()
      this.on('pass', record('passed')).on('fail', record('failed')).on('pending', record('skipped'))
    }
    return emit.apply(this, arguments)
  }
  // A file that does not load stops mocha before it has a runner.
  console.error = function (...parts) {
    const error = parts.find((part) => part instanceof Error || (typeof part === 'string' && /\n +at /.test(part)))
    if (/No test files found/.test(parts.filter((part) => typeof part === 'string').join())) report.start()
    else if (error) report.write('mocha could not load the tests', [], 'failed', error)
    return print.apply(this, parts)
  }
}
