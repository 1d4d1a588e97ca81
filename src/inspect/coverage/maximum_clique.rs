//! Maximum clique search by branch and bound, with a greedy colouring as the bound (Tomita's algorithm).

/// The limit on adjacency tests in one search. Graphs of strings need far fewer, because the landmarks of one string
/// share a colour.
const MAX_ADJACENCY_TESTS: u64 = 200_000_000;

/// An undirected graph on the vertices `0..vertex_count`.
pub struct Graph {
    vertex_count: usize,
    adjacency_matrix: Vec<bool>,
}

impl Graph {
    /// Calls `is_edge` once for each pair of vertices, with the lower one first.
    pub fn new(vertex_count: usize, mut is_edge: impl FnMut(usize, usize) -> bool) -> Self {
        let mut adjacency_matrix = vec![false; vertex_count * vertex_count];
        for first in 0..vertex_count {
            for second in first + 1..vertex_count {
                let is_adjacent = is_edge(first, second);
                adjacency_matrix[first * vertex_count + second] = is_adjacent;
                adjacency_matrix[second * vertex_count + first] = is_adjacent;
            }
        }
        Self { vertex_count, adjacency_matrix }
    }

    pub fn is_adjacent(&self, first: usize, second: usize) -> bool {
        self.adjacency_matrix[first * self.vertex_count + second]
    }

    /// A largest clique among `vertices`, or `known_clique` if none is larger. If [`MAX_ADJACENCY_TESTS`] is reached,
    /// the largest one found until then.
    pub fn find_maximum_clique(&self, vertices: &[usize], known_clique: Vec<usize>) -> Vec<usize> {
        let mut search = Search { graph: self, best_clique: known_clique, test_count: 0 };
        search.extend_clique(&mut Vec::new(), vertices);
        search.best_clique
    }
}

struct Search<'a> {
    graph: &'a Graph,
    best_clique: Vec<usize>,
    test_count: u64,
}

impl Search<'_> {
    /// Each of `candidates` is adjacent to all vertices of `clique`.
    fn extend_clique(&mut self, clique: &mut Vec<usize>, candidates: &[usize]) {
        if clique.len() > self.best_clique.len() {
            self.best_clique.clone_from(clique);
        }
        let mut colour_classes = self.colour_vertices(candidates);
        // A clique has at most one vertex of each colour.
        while clique.len() + colour_classes.len() > self.best_clique.len() && self.test_count < MAX_ADJACENCY_TESTS {
            let Some(vertex) = colour_classes.last_mut().and_then(Vec::pop) else { return };
            colour_classes.pop_if(|class| class.is_empty());
            let remaining_vertices = colour_classes.iter().flatten().copied();
            let neighbours: Vec<_> = remaining_vertices.filter(|&other| self.test_adjacency(vertex, other)).collect();
            clique.push(vertex);
            self.extend_clique(clique, &neighbours);
            clique.pop();
        }
    }

    /// Partitions `vertices` into non-empty sets without an edge inside any of them.
    fn colour_vertices(&mut self, vertices: &[usize]) -> Vec<Vec<usize>> {
        let mut colour_classes: Vec<Vec<usize>> = Vec::new();
        for &vertex in vertices {
            let free_class =
                colour_classes.iter_mut().find(|class| class.iter().all(|&other| !self.test_adjacency(vertex, other)));
            match free_class {
                Some(class) => class.push(vertex),
                None => colour_classes.push(vec![vertex]),
            }
        }
        colour_classes
    }

    fn test_adjacency(&mut self, first: usize, second: usize) -> bool {
        self.test_count += 1;
        self.graph.is_adjacent(first, second)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VERTEX_COUNT: usize = 9;

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn search_matches_exhaustive_enumeration(
            edges in prop::collection::vec(prop::bool::weighted(0.6), VERTEX_COUNT * VERTEX_COUNT),
        ) {
            let graph = Graph::new(VERTEX_COUNT, |first, second| edges[first * VERTEX_COUNT + second]);
            let is_clique =
                |subset: &Vec<usize>| subset.iter().all(|&a| subset.iter().all(|&b| a == b || graph.is_adjacent(a, b)));
            let expected_size = (0..1_usize << VERTEX_COUNT)
                .map(|mask| (0..VERTEX_COUNT).filter(|vertex| (mask >> vertex) & 1 == 1).collect::<Vec<_>>())
                .filter(is_clique)
                .map(|subset| subset.len())
                .max();
            let clique = graph.find_maximum_clique(&Vec::from_iter(0..VERTEX_COUNT), Vec::new());
            prop_assert!(is_clique(&clique));
            prop_assert_eq!(Some(clique.len()), expected_size);
        }
    }
}
