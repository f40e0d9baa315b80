// Package lldp reads what a switch announces about a port (IEEE 802.1AB). Anything on a link can send that, so nothing is trusted.
package lldp
