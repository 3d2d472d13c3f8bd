package pgsink

import "errors"

// errTargetChanged ends a session whose tables are no longer as the session left them. The next session looks again.
var errTargetChanged = errors.New("the target was dropped, emptied, rewritten or restored")
