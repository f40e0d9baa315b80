package main

import "testing"

func TestConfigFromAWebPageOrAnOldEditor(t *testing.T) {
	for name, text := range map[string]string{
		"non-breaking spaces": "log-level:\u00a0debug\u00a0\nplugin-dir:\u00a0/größe\n",
		"Windows-1252":        "# caf\xe9\r\nlog-level:\xa0debug\r\nplugin-dir: /gr\xf6\xdfe\r\n",
	} {
		settings, err := readConfig(withFile(t, text).defaultFile)
		if err != nil || settings["log-level"].values[0] != "debug" || settings["plugin-dir"].values[0] != "/größe" {
			t.Errorf("%s: %v, %v", name, settings, err)
		}
	}
}
