"""Ready-made targets: textbook functions, decision trees and circuits. They know no search."""
