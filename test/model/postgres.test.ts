import { range } from '../support/app.js';
import { describeModel } from './suite.js';

describeModel('postgres', range(8, 101));
