package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// confirm says what a command is about to do, and returns nil if the user agrees or has said so with --yes.
func confirm(cmd *cobra.Command, yes bool, plan string) error {
	fmt.Fprintln(cmd.ErrOrStderr(), plan)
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
		return cmd.Context().Err()
	}
}
