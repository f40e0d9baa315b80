package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hostd-project/hostd/server"
)

// check runs `hostd check`, and returns its exit code.
func check(src sources, out io.Writer) int {
	o, err := src.load()
	if o == nil {
		return refuse(err)
	}
	findings := []server.Finding{{Subject: "settings", Verdict: server.Sound, Text: cmp.Or(o.configFile, "there is no config file")}}
	if err != nil {
		findings[0].Verdict, findings[0].Text = server.Broken, err.Error()
	}
	for _, warning := range o.warnings {
		findings = append(findings, server.Finding{Subject: "settings", Verdict: server.Doubtful, Text: warning})
	}
	if o.pluginDir != "" {
		// Plugins are not run, as they could change something.
		plugins := server.Finding{Subject: "plugins", Verdict: server.Sound, Text: o.pluginDir}
		if _, err := os.ReadDir(o.pluginDir); err != nil {
			plugins.Verdict, plugins.Text = server.Broken, fmt.Sprintf("%v; make the folder, or drop --plugin-dir", err)
		}
		findings = append(findings, plugins)
	}
	broken := 0
	for _, f := range append(findings, server.Check(context.Background(), o.server)...) {
		for _, line := range strings.Split(f.Text, "\n") {
			if f.Verdict == server.Broken {
				broken++
				if f.Subject != "settings" {
					line = o.locate(errors.New(line)).Error()
				}
			}
			fmt.Fprintf(out, "%-4s  %-14s  %s\n", f.Verdict, f.Subject, line)
		}
	}
	if broken > 0 {
		fmt.Fprintf(out, "\n%d to fix.\n", broken)
		return 1
	}
	fmt.Fprintln(out, "\nNothing to fix.")
	return 0
}
