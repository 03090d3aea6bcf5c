"""What turns a kernel into machine code: the vector type, the compiler and its cache. It knows no model."""
