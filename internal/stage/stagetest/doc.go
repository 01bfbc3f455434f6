// Package stagetest holds a device to the contract of package stage.
//
// [Run] is the conformance suite. It compares a device, bit for bit, with a
// scalar oracle of the contract's arithmetic, so any two devices that pass it
// agree with each other. A [Rig] runs further cases against the same oracle.
package stagetest
