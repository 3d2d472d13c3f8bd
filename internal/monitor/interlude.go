package monitor

import "errors"

// ErrInterlude is the cause with which a task's context ends if the task is to be run again, as after a pause.
// That is not the stop that slot.drop.on.stop speaks of.
var ErrInterlude = errors.New("the task is paused, or being restarted")
