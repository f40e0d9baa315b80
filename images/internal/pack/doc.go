// Package pack is the form in which the daemon keeps an OS image and the agent
// streams it.
//
// The disk is cut into chunks. A pack is one frame for each chunk that is not
// all zeros, in order, followed by an index with an entry for each frame. A
// frame is an S2 block, which is larger than zstd's but far cheaper to make.
//
// The same image always gives the same pack, and a reader verifies each frame
// before it is used. A Draft gives out the frames while the pack is being made.
// The package opens no file or connection itself.
package pack
