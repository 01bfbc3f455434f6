// Package onnx finds what an ONNX model (onnx.ai/onnx/operators) does to each row.
//
// [Decode] reads the few fields of onnx.proto that matter here. [Model.Read] then runs the
// graph on symbols instead of numbers. A name stands for a constant, which is read only when
// it is needed, or for a flow, which is a step of package dataflow. Each operator is written
// once, in terms that work on both: elements are combined, moved, reduced or multiplied.
//
// What an exporter spreads over several nodes, such as GELU or a LayerNorm, is recognised by
// what it computes, and becomes one operation. A node that would mix the rows is an error.
package onnx
