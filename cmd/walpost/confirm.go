package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/walpost/walpost/internal/admin"
)

// consent is the flags of a command that changes something.
type consent struct{ yes, asJSON bool }

// carryOut says what a change will do, does it if the user agrees or has said so with --yes, and then says done.
func (c consent) carryOut(cmd *cobra.Command, change *admin.Change, done func() string) error {
	out, err := cmd.ErrOrStderr(), error(nil)
	if len(change.Steps) > 0 {
		fmt.Fprintln(out, "This will:")
	}
	for _, step := range change.Steps {
		fmt.Fprintln(out, "  -", escaped(step))
	}
	for _, note := range change.Notes {
		fmt.Fprintln(out, escaped(note))
	}
	if len(change.Steps) == 0 {
		change.Steps, done = []string{}, func() string { return "There is nothing to do." }
	} else if err = confirm(cmd, c.yes); err == nil {
		if err = change.Apply(cmd.Context()); err != nil && cmd.Context().Err() != nil {
			err = errors.New("interrupted, perhaps half-way; run it again")
		}
	}
	switch {
	case c.asJSON:
		return errors.Join(err, printJSON(cmd.OutOrStdout(), struct {
			*admin.Change
			Done bool `json:"done"`
		}{change, err == nil}))
	case err == nil:
		fmt.Fprintln(cmd.OutOrStdout(), done())
	}
	return err
}

func confirm(cmd *cobra.Command, yes bool) error {
	if yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usagef("nothing was done; add --yes to go ahead")
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Go ahead? [y/N] ")
	answer := make(chan string, 1)
	go func() { // A read from a terminal cannot be interrupted; this one ends with the process.
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		if line == "y" || line == "yes" {
			return nil
		}
		return errors.New("nothing was done")
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
		return errors.New("nothing was done")
	}
}
