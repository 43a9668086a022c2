package expression

import (
	"fmt"
	"runtime"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// An evaluation may take this many steps and make this many bytes, and more for
// each byte of its message. CEL's own meter has one limit for all messages,
// counts no memory, and looks at a call only once it has returned.
const (
	baseSteps    = 10_000_000
	stepsPerByte = 8
	baseBytes    = 8 << 20
	bytesPerByte = 4
	// bytesPerStep is how much text takes as long to read as one step.
	bytesPerStep = 16
	// largeBytes is the memory from which an evaluation needs one of largeTurns.
	largeBytes = 1 << 20
)

// largeTurns keeps many concurrent calls from each holding much memory while
// they wait for a core. More than one a core would finish no sooner.
var largeTurns = make(chan struct{}, max(2, runtime.GOMAXPROCS(0)))

// meter holds one evaluation to time and memory in proportion to its message.
// It stops one with a panic, since all and exists go on after an error.
type meter struct {
	steps, maxSteps int
	bytes, maxBytes int
	hasTurn         bool
}

// meterName is the variable by which the parts of a program find the meter.
const meterName = "@meter"

func meterOf(frame *interpreter.ExecutionFrame) *meter {
	m, _ := frame.ResolveName(meterName)
	return m.(*meter)
}

func newMeter(messageBytes int) meter {
	return meter{maxSteps: baseSteps + stepsPerByte*messageBytes, maxBytes: baseBytes + bytesPerByte*messageBytes}
}

func (m *meter) step(count int) {
	if m.steps += count; m.steps > m.maxSteps {
		stop("the expression takes more than %d steps, the limit for a message of this size", m.maxSteps)
	}
}

func (m *meter) read(bytes int) { m.step(1 + bytes/bytesPerStep) }

// allocate comes before the memory is taken, wherever that can be much.
func (m *meter) allocate(bytes int) {
	if m.bytes += bytes; m.bytes > m.maxBytes {
		stop("the expression needs more than %d bytes, the limit for a message of this size", m.maxBytes)
	}
	if m.bytes > largeBytes && !m.hasTurn {
		largeTurns <- struct{}{}
		m.hasTurn = true
	}
}

func (m *meter) finish() {
	if m.hasTurn {
		<-largeTurns
	}
}

func stop(format string, limit int) {
	panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: fmt.Sprintf(format, limit)})
}

// slotBytes is the memory for a small value in a list or a map.
const slotBytes = 32

// lengthOf is that of a value's text, and 0 for what has none.
func lengthOf(value ref.Val) int {
	switch v := value.(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	case *selected:
		return len(v.source.text)
	}
	return 0
}

// weightOf is about the memory that a list or a map keeps by holding a value.
// The lists and maps that an expression builds were counted then.
func weightOf(value ref.Val) int {
	switch v := value.(type) {
	case *object:
		return 5*slotBytes + len(v.source.text)
	case *array:
		return 5*slotBytes + len(v.source.text)
	case *selected:
		return 3*slotBytes + len(v.source.text)
	}
	return slotBytes + lengthOf(value)
}
